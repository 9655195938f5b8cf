"""One definition an operator: its operands, rules, output shapes and kernel."""
