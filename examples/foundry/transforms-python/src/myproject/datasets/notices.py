from transforms.api import Input, Output, incremental, transform

from myproject.cleaning import parse_notice


@incremental()
@transform(out=Output("/Airline/clean/notices"), raw=Input("/Airline/raw/notices"))
def compute(out, raw):
    def parse(status):
        with raw.filesystem().open(status.path) as file:
            return [parse_notice(line) for line in file]

    out.write_dataframe(
        raw.filesystem().files("*.txt").rdd.flatMap(parse).toDF("airport string, text string")
    )
