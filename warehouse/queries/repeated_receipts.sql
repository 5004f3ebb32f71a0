-- Claims that are wrong together, such as a receipt claimed twice, though each looks normal by itself.
SELECT _finding, kind, round(priority) AS priority, expense_id, spent_at, employee, merchant, scores.amount
FROM expenses.findings
JOIN expenses.finding_rows USING (_finding)
JOIN expenses.scores USING (_row_id)
WHERE kind IN ('duplicate', 'split', 'burst')
ORDER BY findings.priority DESC, _finding, spent_at;
