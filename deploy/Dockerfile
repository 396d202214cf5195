# From the checkout's root: docker build -f deploy/Dockerfile -t tminus .
FROM python:3.15-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md tminus.toml ./
COPY scheduler scheduler
COPY jobs jobs
COPY handlers handlers
RUN python -m venv /opt/tminus \
    && /opt/tminus/bin/pip install --no-cache-dir --constraint constraints.txt '.[postgres,mysql,celery]'

FROM python:3.15-slim
# GnuPG is for files that come encrypted or signed.
RUN apt-get update && apt-get install --yes --no-install-recommends gnupg && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home tminus \
    && install --directory --owner tminus --mode 700 /var/lib/tminus
COPY --from=build /opt/tminus /opt/tminus
ENV PATH=/opt/tminus/bin:$PATH TMINUS_STATE_DIR=/var/lib/tminus
USER 10001
WORKDIR /workspace
ENTRYPOINT ["tminus"]
CMD ["serve"]
