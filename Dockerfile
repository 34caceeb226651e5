FROM python:3.11-slim AS build
RUN python -m venv /opt/gatekeeper
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY gatekeeper gatekeeper
RUN /opt/gatekeeper/bin/pip install --no-cache-dir -c constraints.txt ".[all]"

FROM python:3.11-slim
LABEL org.opencontainers.image.title="schema-gatekeeper" \
      org.opencontainers.image.licenses="Apache-2.0"
RUN useradd --uid 10001 --user-group --create-home --home-dir /data gatekeeper
COPY --from=build /opt/gatekeeper /opt/gatekeeper
ENV PATH=/opt/gatekeeper/bin:$PATH PYTHONUNBUFFERED=1
# Numeric, since Kubernetes cannot tell that a name is not root.
USER 10001:10001
WORKDIR /data
EXPOSE 8080
ENTRYPOINT ["gatekeeper"]
CMD ["serve"]
