"""Describing models to people: findings, summaries, differences and diagrams."""
