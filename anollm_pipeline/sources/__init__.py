"""Where rows come from: folders, buckets and queries. `protocol` says what they share, and `feeds` is the way in."""
