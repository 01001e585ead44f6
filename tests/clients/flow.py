"""From upload to prediction with the generated Python client."""

import json
import os

from kbb_client import AuthenticatedClient
from kbb_client.api.datasets import create_dataset
from kbb_client.api.jobs import create_job
from kbb_client.api.models import get_model, predict
from kbb_client.models import Columns, DatasetUpload, JobRequest, LoggedPolicy, PredictRequest, PredictRequestState
from kbb_client.types import File

client = AuthenticatedClient(os.environ["KBB_SERVER"], token=os.environ["KBB_TOKEN"], raise_on_unexpected_status=True)

with open("log.csv", "rb") as log:
    dataset = create_dataset.sync(client=client, body=DatasetUpload(file=File(log, file_name="log.csv")))

request = JobRequest(
    dataset=dataset.id, gamma=0.9, columns=Columns(state=["place"]), policy=LoggedPolicy(kind="logged")
)
job = create_job.sync(client=client, body=request, prefer="wait=60")

states = [PredictRequestState.from_dict({"place": place}) for place in "AB"]
answers = {
    "policy_value": get_model.sync(job.model, client=client).policy_value.estimate,
    "values": predict.sync(job.model, client=client, body=PredictRequest(states=states)).values,
    "refusal": get_model.sync("model_absent", client=client).code,
}
print(json.dumps(answers))
