"""Code Workbook exports."""
