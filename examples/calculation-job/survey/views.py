"""An edit form that takes no lock. The database refuses the write if a lock blocks it."""

from http import HTTPStatus

import holdfast
from django.db import transaction
from django.forms import modelform_factory
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.timezone import localtime

from .models import Observation

ObservationForm = modelform_factory(Observation, fields=["value"])


def edit_observation(request: HttpRequest, observation_id: int) -> HttpResponse:
    observation = get_object_or_404(Observation, pk=observation_id)
    form = ObservationForm(request.POST or None, instance=observation)
    status = HTTPStatus.OK
    if form.is_valid():
        try:
            # The translation is outermost, because COMMIT can be refused too.
            with holdfast.translate_database_errors(), transaction.atomic():
                form.save()
            return redirect(request.path)
        except holdfast.WriteBlocked as error:
            status = HTTPStatus.CONFLICT
            form.add_error(
                None,
                f"Not saved: a job is using the observations of well {observation.well.code}."
                f" Its lock lasts until {localtime(error.blocked_until):%H:%M:%S %Z},"
                " unless the job finishes earlier or needs more time.",
            )
    return render(request, "survey/edit_observation.html", {"form": form}, status=status)
