"""What assets are given: the study, and the changes that a command has already checked."""

from collections.abc import Iterator

import dagster as dg

from retcal_assets.defs.leases import lease, sweeping
from retcal_assets.store.lake import Changes
from retcal_assets.study.folder import Study, find_home


def resources(study: Study | None = None, changes: Changes | None = None) -> dict[str, dg.ResourceDefinition]:
    """A run from the UI opens the study itself, and has no changes: its assets verify and publish."""

    @dg.resource(description="The study folder: $RETCAL_HOME, or else the working directory.")
    def study_resource(context: dg.InitResourceContext) -> Iterator[Study]:
        opened = study or Study(find_home())
        assert context.run and context.instance
        with lease(opened, context.run.run_id), sweeping(opened, context.instance):
            yield opened

    pending = dg.ResourceDefinition.hardcoded_resource(
        changes or Changes(), description="Rows that a command has checked, for its asset to store."
    )
    return {"study": study_resource, "pending": pending}
