"""Many rows that depart from the history in one way. They are judged against the history alone."""
