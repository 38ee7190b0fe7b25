from tabsdatak.api import TableFrameSpec, subscriber
from tabsdatak.conn.localfile import LocalFileDest


@subscriber(
    destination=LocalFileDest(paths=["staffing_${TRIGGERED_ON}.csv"]), input_tables=["reports/staffing"]
)
def share(staffing: TableFrameSpec) -> TableFrameSpec:
    return staffing
