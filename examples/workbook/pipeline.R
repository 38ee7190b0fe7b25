digits <- 2

@transform_pandas(
    Output(rid="ri.vector.main.execute.71c9b2aa-spread"),
    scored=Input(rid="ri.vector.main.execute.c60e19f4-scored")
)
spread <- function(scored) {
    scored$largest_error <- round(abs(scored$reading - scored$prediction), digits)
    aggregate(largest_error ~ sensor, scored, max)
}
