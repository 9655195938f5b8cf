"""Whole jobs on models: load, save, check, diff, convert, extract, verify, summarise."""
