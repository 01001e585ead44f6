"""Aborting S3's unfinished multipart uploads, which no listing shows but which are billed. Arrow has no call for it."""

from __future__ import annotations

import logging
from contextlib import closing
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session
from pyarrow.fs import S3FileSystem

log = logging.getLogger(__name__)


def abort_uploads(files: S3FileSystem, path: str) -> None:
    """Abort those to `bucket/key`. It raises OSError if trying again later may help."""
    bucket, _, key = path.partition("/")
    try:
        with closing(_client(files)) as s3:
            for upload in s3.list_multipart_uploads(Bucket=bucket, Prefix=key).get("Uploads", []):
                if upload["Key"] == key:
                    s3.abort_multipart_upload(Bucket=bucket, Key=key, UploadId=upload["UploadId"])
    except (BotoCoreError, ClientError) as error:
        if isinstance(error, ClientError) and error.response["ResponseMetadata"]["HTTPStatusCode"] in (403, 404, 501):
            log.warning("cannot abort the unfinished uploads of %s: %s", key, error)
        else:
            raise ConnectionError(error) from error


def _client(files: S3FileSystem) -> Any:
    """With the settings that Arrow read from the URL."""
    _, (options,) = files.__reduce__()
    endpoint = options["endpoint_override"]
    return Session().create_client(
        "s3",
        region_name=options["region"],
        endpoint_url=f"{options['scheme']}://{endpoint}" if endpoint and "://" not in endpoint else endpoint or None,
        aws_access_key_id=options["access_key"],
        aws_secret_access_key=options["secret_key"],
        verify=options["tls_ca_file_path"] or None,
        config=Config(connect_timeout=5, read_timeout=30, retries={"max_attempts": 1}),
    )
