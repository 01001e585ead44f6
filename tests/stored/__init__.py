"""A service's data in each format that was released, with the answers that it gave then.

At a release with a new migration or artifact version, `python -m tests.stored` adds the current format. To write an
earlier one again, run this folder with that release's code: `PYTHONPATH=CHECKOUT python tests/stored`.
"""
