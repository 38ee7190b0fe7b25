"""Foundry's Python transforms. The packages in `modules` only give these classes their Foundry names."""
