"""NannyML's CBPE confusion matrices. Runs as a script, in a virtual environment of its own.

python cbpe.py IN.npz OUT.json
"""

import json
import os
import sys

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import numpy as np
import pandas as pd

TWO_CLASS_CELLS = [["true_negative", "false_positive"], ["false_negative", "true_positive"]]


def frame(probabilities: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(probabilities.astype(float)).add_prefix("p")
    return table.assign(predicted=probabilities.argmax(1))


def main(source: str, destination: str) -> None:
    arrays = dict(np.load(source))
    reference, labels = arrays.pop("reference"), arrays.pop("labels")
    classes = range(reference.shape[1])
    two = len(classes) == 2
    cells = TWO_CLASS_CELLS if two else [[f"true_{t}_pred_{p}" for p in classes] for t in classes]
    estimator = nannyml.CBPE(
        metrics=["confusion_matrix"],
        y_pred="predicted",
        y_pred_proba="p1" if two else {label: f"p{label}" for label in classes},
        y_true="label",
        problem_type="classification_binary" if two else "classification_multiclass",
        chunk_number=1,
    )
    estimator.fit(frame(reference).assign(label=labels))
    matrices = []
    for window in arrays.values():
        row = estimator.estimate(frame(window)).data.iloc[-1]
        matrices.append([[float(row[cell, "value"]) for cell in each] for each in cells])
    with open(destination, "w") as file:
        json.dump(matrices, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
