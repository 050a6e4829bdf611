"""From cells to dates, amounts, ids and labels."""
