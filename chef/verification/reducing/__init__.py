"""`reduce`: the smallest model that shows a fault."""
