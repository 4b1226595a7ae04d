"""States as the cells of a grid, and what was counted between them."""
