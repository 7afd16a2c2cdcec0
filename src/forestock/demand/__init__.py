"""What will sell: from sales tables to a distribution for each series and period."""
