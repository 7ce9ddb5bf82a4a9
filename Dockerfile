FROM python:3.12-slim AS build
COPY . /source
RUN python -m venv /opt/runner && /opt/runner/bin/pip install --no-cache-dir '/source[postgres,ssh]'

FROM python:3.12-slim
COPY --from=build /opt/runner /opt/runner
RUN useradd --uid 1000 --create-home runner && install -d -o runner -m 0700 /var/lib/runner \
    && install -d -o runner /project
ENV PATH=/opt/runner/bin:$PATH RUNNER_STATE_DIR=/var/lib/runner
USER runner
WORKDIR /project
VOLUME /var/lib/runner
ENTRYPOINT ["runner"]
