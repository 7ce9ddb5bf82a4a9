chains:
  - id: LONG_JOB
    description: Stands for hours of work. It ends when you create the file `finish`
    processes:
      - id: WORK
        run: |
          echo begun
          until [ -e finish ]; do sleep 1; done
          rm finish
          echo finished
