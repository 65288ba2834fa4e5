# One image for the SuperLink, the gateway and the nodes. From the repository's root:
#   docker build -f deploy/Dockerfile -t fcpfl .
FROM python:3.11-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends libgomp1 nginx-light \
    && rm -rf /var/lib/apt/lists/*

# The screening extra brings openSMILE (a research licence) and Parselmouth (GPL-3.0).
# For recognition alone, build with --build-arg EXTRAS=
ARG EXTRAS=[screening]
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt "/source${EXTRAS}" \
    && rm -rf /source

RUN useradd --create-home --uid 1000 fcpfl
USER 1000:1000
ENTRYPOINT ["fcpfl"]
