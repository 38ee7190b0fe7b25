import numpy as np
import pandas as pd

import tablemill as tm


@tm.transform(inputs={"days": "prep.days"})
def model(days: pd.DataFrame) -> tm.Object:
    """Rides by temperature. Any Python value can be passed on as an object."""
    return tm.Object(np.polynomial.Polynomial.fit(days["temperature"], days["rides"], deg=1))


@tm.transform(inputs={"days": "prep.days", "model": "prep.model"})
def expected(days: pd.DataFrame, model: tm.Object) -> pd.DataFrame:
    return days.assign(expected=model.value(days["temperature"]).round(1))
