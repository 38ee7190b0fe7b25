from sklearn.linear_model import LinearRegression

@transform_pandas(
    Output(rid="ri.foundry.main.dataset.3f8a55b1-fitted"),
    cleaned=Input(rid="ri.foundry.main.dataset.0a41f7c3-cleaned")
)
from foundry_ml import Model, Stage

def fitted(cleaned):
    return Model(Stage(LinearRegression().fit(cleaned[["hour"]], cleaned["reading"])))

@transform_pandas(
    Output(rid="ri.vector.main.execute.44d0a6e8-limits")
)
def limits():
    return spark.createDataFrame([["a", 5.0], ["b", 4.0]], "sensor string, tolerance double")

@transform_pandas(
    Output(rid="ri.vector.main.execute.c60e19f4-scored"),
    cleaned=Input(rid="ri.foundry.main.dataset.0a41f7c3-cleaned"),
    fitted=Input(rid="ri.foundry.main.dataset.3f8a55b1-fitted")
)
def scored(fitted, cleaned):
    return fitted.transform(cleaned)
