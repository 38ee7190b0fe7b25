import pandas as pd

import tablemill as tm


@tm.transform(inputs={"orders": "raw.orders"}, checks=["unique(customer)"])
def customers(orders: pd.DataFrame) -> pd.DataFrame:
    return orders.groupby("customer").agg(orders=("id", "count"), spent=("amount", "sum"))
