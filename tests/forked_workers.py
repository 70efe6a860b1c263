"""A replacement for the executor of `zb3d.processes`, whose workers start without importing."""

import multiprocessing
import os

import loky

PRELOADED_MODULES = ["zb3d.survey.reports", "zb3d.plotting.card", "zb3d.model.prediction"]


def copy_environment(environment):
    os.environ.clear()
    os.environ.update(environment)


def start_executor(count, *, env, **_):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED_MODULES)
    return loky.ProcessPoolExecutor(
        count, context=context, initializer=copy_environment, initargs=(os.environ | env,)
    )
