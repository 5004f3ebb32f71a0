"""What held in the history. A row that breaks it is flagged with a sentence, whatever its score or its detector."""
