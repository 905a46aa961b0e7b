import contextvars
import threading

import numpy  # noqa: F401 (loads BLAS)
from threadpoolctl import ThreadpoolController

from vfefl.parallel import alongside, pieces, thread_map, using_threads


def blas_threads():
    return [entry["num_threads"] for entry in ThreadpoolController().select(user_api="blas").info()]


def test_overlapping_users_give_blas_its_threads_back():
    users = [(contextvars.Context(), using_threads(2)) for _ in range(2)]
    with ThreadpoolController().limit(limits=2, user_api="blas"):
        before = blas_threads()
        for context, user in users:
            context.run(user.__enter__)
        for context, user in users:
            context.run(user.__exit__, None, None, None)
        assert blas_threads() == before != []


def test_one_worker_stays_in_this_thread():
    here = threading.get_ident()
    with using_threads(1):
        assert thread_map(lambda _: threading.get_ident(), range(3)) == [here] * 3
        assert alongside(threading.get_ident, threading.get_ident) == (here, here)


def test_results_keep_their_order():
    with using_threads(3):
        assert thread_map(lambda part: (part.start, part.stop), pieces(7, 3)) == [
            (0, 3),
            (3, 6),
            (6, 7),
        ]
