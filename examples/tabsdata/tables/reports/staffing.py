from tabsdatak.api import TableFrameSpec, transformer
from tabsdatak.tableframe.functions import col


@transformer(input_tables=["hr/departments", "hr/employees"], output_tables=["staffing"])
def staffing(departments: TableFrameSpec, employees: TableFrameSpec) -> TableFrameSpec:
    if departments is None or employees is None:
        return None
    totals = employees.group_by("department_id").agg(col("id").count().alias("people"), col("hours").sum())
    joined = totals.join(departments, left_on="department_id", right_on="id")
    return joined.select("department", "people", "hours").sort("department")
