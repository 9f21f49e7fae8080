"""An S3 server on loopback: MinIO where it is installed, otherwise moto."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

import boto3
from botocore.config import Config

from support.bucket import BucketServer

MINIO = Path(os.environ.get("TRAINHOST_MINIO", "~/.cache/trainhost/minio/bin/minio")).expanduser()
HAVE_MINIO = MINIO.is_file()  # moto checks no signatures
ACCESS_KEY = "test-access-key"
SECRET_KEY = "test/secret+key-0123456789"
REGION = "us-east-1"
SESSION = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name=REGION)  # slow to load its models


class S3Server(BucketServer):
    scheme = "s3"
    section = "store.s3"

    def start(self):
        if HAVE_MINIO:
            self.start_minio()
        else:
            self.start_moto()
        self.env = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
        self.client = self.connect("s3")
        self.client.create_bucket(Bucket=self.bucket)

    def start_minio(self):
        self.launch(
            lambda port: [MINIO, "server", "--quiet", "--address", f"127.0.0.1:{port}", "data"],
            "/minio/health/cluster",
            {
                "MINIO_UPDATE": "off",
                "MINIO_BROWSER": "off",
                "MINIO_CALLHOME_ENABLE": "off",
                "MINIO_SITE_REGION": REGION,
                "MINIO_ROOT_USER": ACCESS_KEY,
                "MINIO_ROOT_PASSWORD": SECRET_KEY,
            },
        )

    def start_moto(self):
        assert find_spec("crc32c"), "install moto[s3crc32c], or moto reports wrong checksums"
        self.launch(
            lambda port: [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)],
            "/moto-api/",
            {"AWS_EC2_METADATA_DISABLED": "true"},
        )

    def connect(self, service):
        """A boto3 client for "s3" or "sts"."""
        config = Config(signature_version="s3v4" if service == "s3" else "v4", proxies={})
        return SESSION.client(service, endpoint_url=self.endpoint, config=config)

    def read(self, url):
        return self.client.get_object(Bucket=self.bucket, Key=self.key(url))["Body"].read()

    def write(self, url, data):
        self.client.put_object(Bucket=self.bucket, Key=self.key(url), Body=data)

    def names(self, url):
        """Every object below the folder, by its relative name, sorted."""
        prefix = self.prefix(url)
        paginator = self.client.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=self.bucket, Prefix=prefix)
        keys = (entry["Key"] for page in pages for entry in page.get("Contents", []))
        return sorted(key.removeprefix(prefix) for key in keys)

    def unfinished(self, url):
        """Likewise the open uploads. MinIO finds none by prefix, so this filters them all."""
        prefix = self.prefix(url)
        uploads = self.client.list_multipart_uploads(Bucket=self.bucket).get("Uploads", [])
        keys = (upload["Key"] for upload in uploads)
        return sorted(key.removeprefix(prefix) for key in keys if key.startswith(prefix))
