def tier(share: float) -> str:
    """A customer's tier, from their share of all revenue."""
    return "gold" if share >= 0.3 else "silver" if share >= 0.1 else "bronze"
