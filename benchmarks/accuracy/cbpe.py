"""NannyML's CBPE on our predictions. Runs as a script, in a virtual environment of its own.

python cbpe.py IN.npz OUT.json
"""

import json
import os
import sys

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml
import numpy as np
import pandas as pd


def frame(probabilities: np.ndarray) -> pd.DataFrame:
    table = pd.DataFrame(probabilities.astype(float)).add_prefix("p")
    return table.assign(predicted=probabilities.argmax(1).astype(str))


def main(source: str, destination: str) -> None:
    arrays = np.load(source)
    reference, windows = arrays["reference"], arrays["windows"]
    estimator = nannyml.CBPE(
        metrics=["accuracy"],
        y_pred="predicted",
        y_pred_proba={str(label): f"p{label}" for label in range(reference.shape[1])},
        y_true="label",
        problem_type="classification_multiclass",
        chunk_size=windows.shape[1],
    )
    estimator.fit(frame(reference).assign(label=arrays["labels"].astype(str)))
    result = estimator.estimate(frame(np.concatenate(windows)))
    table = result.filter(period="analysis").to_df()["accuracy"]
    columns = ["value", "lower_confidence_boundary", "upper_confidence_boundary"]
    with open(destination, "w") as file:
        json.dump(table[columns].to_numpy().tolist(), file)


if __name__ == "__main__":
    main(*sys.argv[1:])
