from tabsdatak.api import CronTrigger, TableFrameSpec, TableFramesSpec, publisher
from tabsdatak.conn.localfile import LocalFileSrc
from tabsdatak.tableframe.functions import concat


@publisher(
    source=LocalFileSrc(paths=["departments.csv", "employees_*.csv"]),
    output_tables=["departments", "employees"],
    trigger_by=CronTrigger("* * * * *"),
)
def land(departments: TableFramesSpec, employees: TableFramesSpec) -> tuple[TableFrameSpec, TableFrameSpec]:
    return concat(departments), concat(employees)
