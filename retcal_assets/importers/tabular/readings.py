"""Earlier readings: an arm's delta on one screen, which the stability flags judge."""

from retcal_assets.errors import RetcalError
from retcal_assets.files import MAX_SCREEN_TASKS, Sheet
from retcal_assets.importers.bundle import Reading
from retcal_assets.importers.naming import check_distinct, name_in
from retcal_assets.importers.tabular.totals import NOTES, refuse_spill


def read_readings(table: Sheet) -> list[Reading]:
    readings = []
    for row in table.rows:
        refuse_spill(table, row, "delta", lambda beside, _: beside in NOTES)
        reading = Reading(name_in(row, "arm"), name_in(row, "screen"), row.number("delta"), row.where)
        if abs(reading.delta) > MAX_SCREEN_TASKS:
            raise RetcalError(
                f"{row.where}: a delta of {reading.delta:g} is more tasks than a screen can have."
            )
        readings.append(reading)
    check_distinct(readings)
    return readings
