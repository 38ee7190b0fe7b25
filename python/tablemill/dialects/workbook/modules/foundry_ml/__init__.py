"""The part of `foundry_ml` that workbooks use to pass a model from one node to another."""

from typing import Any

from tablemill._frames.results import frame_class


class Stage:
    """One fitted estimator or transformer, of scikit-learn or Spark."""

    def __init__(
        self,
        model: Any,
        input_column_name: str = "features",
        output_column_name: str | None = None,
        **parameters: Any,
    ) -> None:
        self.model = model
        self.input_column_name = input_column_name
        self.output_column_name = output_column_name
        self.parameters = parameters

    def transform(self, frame: Any) -> Any:
        is_spark = frame_class(frame) == "pyspark.sql.DataFrame"
        if type(self.model).__module__.startswith("pyspark."):
            return self.model.transform(frame if is_spark else _spark().createDataFrame(frame))
        if not hasattr(self.model, "predict") and not hasattr(self.model, "transform"):
            return self.model(frame)
        result = self._applied(frame.toPandas() if is_spark else frame)
        return _spark().createDataFrame(result) if is_spark else result

    def _applied(self, frame: Any) -> Any:
        if self.input_column_name in frame:
            features = list(frame[self.input_column_name])
        else:
            features = frame[list(getattr(self.model, "feature_names_in_", frame.columns))]
        if hasattr(self.model, "predict"):
            return frame.assign(
                **{self.output_column_name or "prediction": self.model.predict(features).tolist()}
            )
        vectors = self.model.transform(features)
        vectors = vectors.toarray() if hasattr(vectors, "toarray") else vectors
        return frame.assign(**{self.output_column_name or "features": vectors.tolist()})


class Model:
    """Stages that are applied in order."""

    def __init__(self, *stages: Stage) -> None:
        self.stages = list(stages)

    def append_stage(self, stage: Stage) -> "Model":
        self.stages.append(stage)
        return self

    def transform(self, frame: Any) -> Any:
        for stage in self.stages:
            frame = stage.transform(frame)
        return frame


def _spark() -> Any:
    from tablemill._spark import session

    return session.current()
