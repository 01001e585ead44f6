from service.database import FileResource


class DatasetRow(FileResource):
    """`info` is a `TableInfo`."""

    __tablename__ = "datasets"
    prefix, noun = "ds", "dataset"
