"""Spring Batch's scenarios for skips and retries. docs/spring-batch.md lists where we differ."""

from collections import Counter

import pytest

from tests.support.sql import query
from tests.support.steps import failing_on, job_of
from tminus import ChunkStep
from tminus.readers import ItemReader
from tminus.steps import Retry


class Pipeline:
    """Items 1 to `last` go into a table, through functions that fail on some."""

    def __init__(self, launcher):
        self.launcher, self.attempts, self.processed = launcher, Counter(), Counter()

    def run(self, last=5, read=(), process=(), drop=(), write=(), chunk_size=2, skip_limit=2, **options):
        def processor(item):
            self.processed[item] += 1
            return None if item in drop else failing_on(*process)(item)

        def writer(items, step):
            self.attempts.update(items)
            for item in items:
                step.execute("INSERT INTO stored VALUES (:n)", n=failing_on(*write)(item))

        reader = ItemReader(range(1, last + 1), mapper=failing_on(*read))
        step = ChunkStep(
            "step",
            reader=reader,
            processor=processor,
            writer=writer,
            chunk_size=chunk_size,
            skip=[ValueError],
            skip_limit=skip_limit,
            **options,
        )
        result = self.launcher.run(job_of(step), check=False)
        [self.step] = self.launcher.execution(result.execution_id).steps
        return result.status, [n for (n,) in self.launcher.query("SELECT n FROM stored ORDER BY n")]

    def counts(self, *names):
        return tuple(getattr(self.step, f"{name}_count") for name in names)


@pytest.fixture
def pipeline(launcher, tmp_path):
    launcher.job_names()
    query(f"sqlite:///{tmp_path}/.tminus/tminus.db", "CREATE TABLE stored (n INTEGER)")
    return Pipeline(launcher)


def test_18_a_read_error_takes_no_place_in_the_chunk(pipeline):
    assert pipeline.run(read=[2]) == ("COMPLETED", [1, 3, 4, 5])
    assert pipeline.counts("read", "read_skip", "rollback", "commit") == (4, 1, 0, 2)


def test_19_a_process_error_needs_no_rollback(pipeline):
    assert pipeline.run(process=[4]) == ("COMPLETED", [1, 2, 3, 5])
    assert pipeline.counts("read", "process_skip", "rollback") == (5, 1, 0)


def test_20_a_filtered_item_is_no_skip(pipeline):
    assert pipeline.run(drop=[4]) == ("COMPLETED", [1, 2, 3, 5])
    assert pipeline.counts("read", "filter", "process_skip", "rollback") == (5, 1, 0, 0)


def test_21_a_write_error_is_found_by_bisection(pipeline):
    assert pipeline.run(write=[4]) == ("COMPLETED", [1, 2, 3, 5])
    assert pipeline.counts("read", "write_skip", "rollback") == (5, 1, 2)


def test_22_one_limit_covers_all_skips_and_its_chunk_rolls_back_whole(pipeline):
    assert pipeline.run(read=[2], write=[4], skip_limit=1) == ("FAILED", [1, 3])
    assert pipeline.counts("read_skip", "write_skip") == (1, 0)


def test_23_skips_up_to_the_limit(pipeline):
    assert pipeline.run(last=6, read=[2, 3, 5], write=[4], skip_limit=4) == ("COMPLETED", [1, 6])
    assert pipeline.counts("read_skip", "write_skip", "rollback") == (3, 1, 2)


def test_24_items_are_processed_once_however_often_they_are_written(pipeline):
    assert pipeline.run(write=[2, 4], chunk_size=30) == ("COMPLETED", [1, 3, 5])
    assert pipeline.counts("read", "write", "write_skip") == (5, 3, 2)
    assert set(pipeline.processed.values()) == {1}


def test_25_attempts_are_those_of_the_retry_with_none_added(pipeline):
    retry = Retry(ValueError, attempts=5, wait=0)
    assert pipeline.run(last=6, write=[2, 4], chunk_size=1, retry=retry) == ("COMPLETED", [1, 3, 5, 6])
    assert (pipeline.attempts[2], pipeline.attempts[4], *pipeline.counts("write_skip")) == (5, 5, 2)


def test_26_a_restart_begins_after_the_last_whole_chunk(pipeline):
    assert pipeline.run(last=6, write=[5], chunk_size=3, skip_limit=0) == ("FAILED", [1, 2, 3])
    assert pipeline.counts("read", "write") == (3, 3)
    assert pipeline.run(last=6, chunk_size=3, skip_limit=0) == ("COMPLETED", [1, 2, 3, 4, 5, 6])
    assert pipeline.counts("read", "write") == (3, 3)


def test_27_an_empty_input_commits_once(pipeline):
    assert pipeline.run(last=0) == ("COMPLETED", [])
    assert pipeline.counts("read", "commit") == (0, 1)
