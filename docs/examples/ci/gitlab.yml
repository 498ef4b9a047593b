# An agent does a task when you start the job. Add this to .gitlab-ci.yml, and ANTHROPIC_API_KEY
# as a masked variable. The runner needs koloni and the agent's client on its PATH, and must allow
# user namespaces: `koloni doctor` says how, and so does docs/in-a-container.md for Docker.
koloni:
  tags: [koloni]
  when: manual
  variables:
    TASK: Make the tests pass.
  script:
    # Artifacts must lie in the checkout, which may have brought its own.
    - rm -rf koloni-results
    # The checkout is shallow and detached, and may lack the branch whose settings are trusted.
    - git fetch --quiet --no-tags --depth=1 origin "refs/heads/$CI_DEFAULT_BRANCH"
    - >-
      printf '%s' "$TASK" | koloni ci --workspace "job-$CI_JOB_ID" --base "$(git rev-parse FETCH_HEAD)"
      --agent claude --prompt-file - --check 'make test' --deadline 30m
      --report koloni-results/report.json --patch koloni-results/work.patch --transcript koloni-results/transcript.jsonl
  artifacts:
    when: always
    paths: [koloni-results/]
