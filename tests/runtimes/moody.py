"""A runtime that does as its model's text says."""

import os
import subprocess
import sys
import time

import numpy as np

from chef.runtimes.protocol import Runtime


class Moody(Runtime):
    name = title = "Moody"
    poisoned = False

    def load(self, job):
        order, _, path = job.content.decode().partition(" ")
        print("a word on standard output")
        if order == "abort" or self.poisoned:
            os.write(2, b"last words \x1b[2J")
            os.abort()
        if order == "exit":
            sys.exit(3)
        if order == "refuse":
            raise ValueError("no such\noperator")
        if order == "hang":
            helper = subprocess.Popen(["sleep", "100"])
            with open(path, "w") as file:
                file.write(f"{os.getppid()} {os.getpid()} {helper.pid} {job.scratch}\n")
            time.sleep(100)
        self.poisoned = order == "poison"
        return lambda call: [np.array(os.getpid())]


class Broken(Moody):
    def start(self):
        raise ImportError("a library is missing")
