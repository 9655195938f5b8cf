"""What fields, enums and operators each format has."""
