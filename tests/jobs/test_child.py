import time
from contextlib import closing

from kbb import threads
from service.processes.child import Child, Returned
from tests.service.helpers import eventually


def report_budget_until_it_changes(report):
    report(first := threads.budget())
    while threads.budget() == first:
        time.sleep(0.01)
    return threads.budget()


def test_a_running_task_follows_its_thread_budget():
    with closing(Child(threads=7)) as child:
        child.run(report_budget_until_it_changes)
        assert eventually(lambda: child.receive(1)) == 7
        child.set_threads(3)
        assert eventually(lambda: child.receive(1)) == Returned(3)
