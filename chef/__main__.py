"""`python -m chef` is the tflchef command."""

from chef.cli.main import main

if __name__ == "__main__":
    main(prog_name="tflchef")
