"""Suites, the screens drawn from them, and the checks that keep screens apart from each other and corpora."""

from retcal_assets.suites.columns import Layout
from retcal_assets.suites.freezing import Screen, draw_each, draw_screens, freeze_tasks
from retcal_assets.suites.hashes import prompt_hash, screen_hash
from retcal_assets.suites.loading import BUILT_IN, built_in_skills, load_suite
from retcal_assets.suites.suite import Suite
from retcal_assets.suites.task_files import name_for_file, read_task_file
