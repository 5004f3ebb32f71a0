"""What a table's cells are like: the views, counts and bins that checks, signals, the network and findings share."""
