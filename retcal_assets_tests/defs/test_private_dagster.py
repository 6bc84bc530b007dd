"""`defs/private_dagster.py`, against the installed Dagster. `test_launchpad.py` shows what the tags do."""

import dagster as dg
import pytest
from alembic.script import ScriptDirectory

from retcal_assets.defs import private_dagster
from retcal_assets.defs.instance import instance_at


@pytest.fixture(scope="module")
def instance(tmp_path_factory):
    instance = instance_at(tmp_path_factory.mktemp("private"), slots=1)
    yield instance
    private_dagster.disconnect(instance)


def test_the_instance_has_our_storage_and_leaves_alembic_as_it_was(instance):
    assert isinstance(instance.run_storage, private_dagster.Runs)
    assert isinstance(instance.event_log_storage, private_dagster.Events)
    assert isinstance(vars(ScriptDirectory)["from_config"], classmethod)
    private_dagster.disconnect(instance)
    assert not instance.has_asset_key(dg.AssetKey("nothing"))


def test_a_slot_is_seen_and_freed(instance):
    @dg.op(pool="card")
    def hold(context):
        assert not private_dagster.has_free_slot(instance, "card")
        assert private_dagster.runs_with_slots(instance) == {context.run.run_id}
        private_dagster.free_slots(instance, context.run.run_id)
        assert private_dagster.has_free_slot(instance, "card")

    @dg.job
    def holding():
        hold()

    assert private_dagster.has_free_slot(instance, "card")
    assert holding.execute_in_process(instance=instance).success


def test_a_run_is_tagged_and_ended_from_outside(instance):
    @dg.job
    def idle():
        pass

    failed = instance.create_run_for_job(idle, status=dg.DagsterRunStatus.STARTED)
    private_dagster.tag_run(instance, failed.run_id, {"why": "killed"})
    private_dagster.mark_failed(instance, failed, "It died.")
    failed = instance.get_run_by_id(failed.run_id)
    assert (failed.status.value, failed.tags["why"]) == ("FAILURE", "killed")

    canceled = instance.create_run_for_job(idle, status=dg.DagsterRunStatus.STARTED)
    private_dagster.mark_canceling(instance, canceled)
    assert instance.get_run_by_id(canceled.run_id).status.value == "CANCELING"
    private_dagster.mark_canceled(instance, canceled, "It was stopped.")
    assert instance.get_run_by_id(canceled.run_id).status.value == "CANCELED"


def test_what_an_op_logs_for_other_assets_is_read_back(instance):
    @dg.op
    def tell(context):
        tags = private_dagster.version_tags("v1", code_version="1")
        context.log_event(dg.AssetMaterialization("source", partition="a", tags=tags))
        private_dagster.log_evaluation(
            context, dg.AssetCheckEvaluation(dg.AssetKey("source"), "sound", False)
        )

    @dg.job
    def telling():
        tell()

    assert private_dagster.last_evaluation(instance, "source", "sound") is None
    run_id = telling.execute_in_process(instance=instance).run_id
    assert not private_dagster.last_evaluation(instance, "source", "sound").passed
    assert [event.partition for event in private_dagster.materializations_of_run(instance, run_id)] == ["a"]
    assert private_dagster.materialized_partitions(instance, "source") == {"a"}

    tags = private_dagster.input_tags(instance, ["source", "unmade"])
    provenance = dg.DataProvenance.from_tags(tags | private_dagster.version_tags("v2", code_version="1"))
    assert provenance.input_data_versions[dg.AssetKey("source")] == dg.DataVersion("v1")
    assert provenance.input_storage_ids[dg.AssetKey("unmade")] is None
    made_at = provenance.input_storage_ids[dg.AssetKey("source")]
    assert private_dagster.materialized_partitions(instance, "source", after=made_at) == set()


def test_a_blocking_check_raises_the_error_that_we_know(instance):
    @dg.asset(check_specs=[dg.AssetCheckSpec("whole", asset="damaged", blocking=True)])
    def damaged():
        return dg.MaterializeResult(check_results=[dg.AssetCheckResult(passed=False)])

    with pytest.raises(private_dagster.BlockingCheckFailed):
        dg.materialize_to_memory([damaged], instance=instance)


def test_a_cells_tags_hold_no_arm_or_screen_of_their_own():
    dimensions = {name: dg.StaticPartitionsDefinition(["a"]) for name in ("arm", "screen")}
    stock_tags = dg.MultiPartitionsDefinition(dimensions).get_tags_for_partition_key("a|a")
    our_tags = private_dagster.Grid(dimensions).get_tags_for_partition_key("a|a")
    assert our_tags == {"dagster/partition": "a|a"}
    assert our_tags.items() < stock_tags.items()
