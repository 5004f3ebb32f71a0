import numpy as np
from sklearn.metrics import average_precision_score, precision_recall_curve, roc_auc_score


def _best_f1(truth: np.ndarray, scores: np.ndarray) -> float:
    precision, recall, _ = precision_recall_curve(truth, scores)
    return np.max(2 * precision * recall / (precision + recall + 1e-12))


MEASURES = {"auc": roc_auc_score, "ap": average_precision_score, "f1": _best_f1}
