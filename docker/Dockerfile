# One image for the site and every worker. Its context is the repository's root.
FROM python:3.11-slim-bookworm AS build
# Empty for a site that will not retrain its networks, which saves torch's several gigabytes.
ARG EXTRAS=train
COPY . /source
RUN python -m venv /opt/anpr && /opt/anpr/bin/pip install --no-cache-dir "/source${EXTRAS:+[$EXTRAS]}"

FROM python:3.11-slim-bookworm
RUN apt-get update \
    && apt-get install -y --no-install-recommends tesseract-ocr \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home anpr \
    && install -d -o anpr -g anpr -m 700 /data
COPY --from=build /opt/anpr /opt/anpr
ENV PATH=/opt/anpr/bin:$PATH ANPR_DATA_DIR=/data PYTHONUNBUFFERED=1
USER anpr
WORKDIR /home/anpr
EXPOSE 8000
CMD ["anpr", "serve", "--host", "0.0.0.0"]
