"""Where windows and margins lie. Nothing here touches data."""
