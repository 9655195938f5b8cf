"""One entry per operator: its rules, its output shapes, its kernel. And the interpreter."""
