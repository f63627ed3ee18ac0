# shellcheck shell=bash disable=SC2154,SC2034
# Runs one task in a folder of its own, and writes down how it went.

# The state's file has a fixed size and is written in place, which works on a full disk too.
write_state() {
    local text
    printf -v text '%s\n' "node=$HOSTNAME" "started=$started" "cores=${SLURM_CPUS_ON_NODE:-$(nproc)}" "$@"
    printf '%-511.511s\n' "$text" 1<>"$record/tasks/$task.state"
}

# Prints why the image refused to compute without a GPU, if it did.
refusal() {
    sed -n 's/^{"kind": "refusal", "text": "\(.*\)"}$/\1/p' -- "$record/tasks/$task.journal" | tail -n 1
}

# Each task of a script that was submitted by hand finds the record missing or complete.
start_record() {
    local output
    mkdir -p -- "$record/tasks" || stop "Cannot write in $record. Is its disk full?"
    if [ -n "$record_text" ]; then
        printf '%s\n' "$record_text" >"$record/tasks/$task.draft" &&
            mv -- "$record/tasks/$task.draft" "$record/record.json"
        printf '%s\n' "${SLURM_ARRAY_JOB_ID:-${SLURM_JOB_ID:-}}" >"$record/slurm-id"
        output=$(readlink "/proc/$$/fd/1")
        [ ! -f "$output" ] || ln -sf -- "$output" "$record/tasks/$task.log"
    fi
    rm -f -- "$record/tasks/$task.slurm"
    : >>"$record/tasks/$task.journal"
    [ -z "$(refusal)" ] || sed -i '/"kind": "refusal"/d' -- "$record/tasks/$task.journal"
    write_state
}

keep_to_the_job() {
    local name cards=${CUDA_VISIBLE_DEVICES:-} first=()
    if [ "$gpus" = no ]; then
        variables+=(DLSTRATA_CARDS=)
    else
        variables+=(DLSTRATA_REQUIRE_GPU=1)
        if [ -n "${SLURM_JOB_ID:-}" ]; then
            [[ -n $cards && $cards != NoDevFiles ]] || stop "Slurm gave this job no GPU. Ask for one with --gres=gpu:1."
        fi
        [ -z "$cards" ] || variables+=("DLSTRATA_CARDS=$cards")
    fi
    # The libraries would start a thread for each core of the node. The user's own values come later, and win.
    if [ -n "${SLURM_CPUS_ON_NODE:-}" ]; then
        first=({OMP_NUM_THREADS,TF_NUM_INTRAOP_THREADS,POCL_MAX_PTHREAD_COUNT}"=$SLURM_CPUS_ON_NODE")
    fi
    for name in SLURM_JOB_ID SLURM_ARRAY_JOB_ID SLURM_ARRAY_TASK_ID SLURM_CPUS_PER_TASK; do
        [ -z "${!name:-}" ] || first+=("$name=${!name}")
    done
    variables=("${first[@]}" "${variables[@]}")
}

# copy_files SOURCE TARGET OPTION... Tar's status is 1 if another task has written its log in the project.
copy_files() {
    mkdir -p -- "$2" &&
        (cd -- "$1" && { tar --format=posix --warning=no-file-changed -cf - "${@:3}" || [ $? = 1 ]; }) |
        (cd -- "$2" && tar -xf -)
}

# Prints a file under the folder that could hold weights. Each sign is a pattern for its path and one for its head.
find_weights() {
    local i path
    for ((i = 0; i < ${#signs_of_weights[@]}; i += 2)); do
        while IFS= read -r -d '' path; do
            if LC_ALL=C grep -qaP -- "${signs_of_weights[i + 1]}" < <(head -c "$head_bytes" -- "$1$path"); then
                printf '%s\n' "${path#/}"
                return
            fi
        done < <(find "$1" -type f -printf '/%P\0' | LC_ALL=C grep -zP -- "${signs_of_weights[i]}")
    done
}

# All tasks of a sweep could resume from such a file, and would then not be independent.
refuse_weights() {
    local found
    [ "${#signs_of_weights[@]}" != 0 ] || return 0
    grep -qP . <<<. || stop "The grep of $HOSTNAME lacks -P, which the search for checkpoints needs. Use dlstrata submit."
    found=$(find_weights "$1")
    [ -z "$found" ] || stop "Every task would start with the project's $found, which could hold weights." \
        "Move it out of the project. If it is an input, print this script again with a --mount for it that ends in :ro."
}

# Each file appears whole or not at all, since it is made in a draft and then renamed.
copy_project() {
    local i path skipped
    [ ! -d "$root" ] || is_resumed=yes
    remove_tree "$notes.draft"
    for ((i = 0; i < ${#copies[@]}; i += 2)); do
        skipped=(--wildcards '--exclude=dlstrata-job-*' --anchored "${never_copied[@]/#/--exclude=./}" --no-wildcards)
        for path in "${left_out[@]}"; do
            [[ $path != "${copies[i + 1]}"/* ]] || skipped+=("--exclude=.${path#"${copies[i + 1]}"}")
        done
        if [ -z "$is_resumed" ]; then
            copy_files "${copies[i]}" "$notes.draft${copies[i + 1]}" "${skipped[@]}" .
        elif [ -s "$notes.removed-$i" ]; then
            copy_files "${copies[i]}" "$notes.draft${copies[i + 1]}" --null -T "$notes.removed-$i"
        fi || return
    done
    [ -n "$is_resumed" ] || refuse_weights "$notes.draft${copies[1]}"
    if [ -z "$is_resumed" ]; then mv -T -- "$notes.draft" "$root"; else put_back; fi &&
        : >"$notes.copied" && is_copied=yes
}

# A task that starts again, by a requeue or --resume, finds its folder as the command left it.
put_back() {
    local path
    while IFS= read -r -d '' path; do
        make_path "$root" "$path" folder || return
    done < <(cat -- "$notes.folders" 2>/dev/null)
    while IFS= read -r -d '' path; do
        [[ -e $root/$path || -L $root/$path ]] || mv -T -- "$notes.draft/$path" "$root/$path" || return
    done < <(find "$notes.draft" ! -type d -printf '%P\0' 2>/dev/null)
    rm -rf -- "$notes".{folders,draft} "$notes".removed-*
}

list_untouched() {
    local entry
    {
        find "$1/" ! -type d -printf '%Ts %s ./%P\0'
        find "$2" ! -type d ! -cnewer "$notes.copied" -printf '%Ts %s ./%P\0'
    } | LC_ALL=C sort -z | LC_ALL=C uniq -zd | while IFS= read -r -d '' entry; do
        entry=${entry#* * }
        if [[ -z $is_resumed || -L $2/$entry ]] || cmp -s -- "$1/$entry" "$2/$entry"; then
            printf '%s\0' "$entry" || return
        fi
    done
}

# Removes the copies that the command did not touch, which leaves what it wrote. They are listed first.
remove_copies() {
    local i copy
    for ((i = ${#mount_points[@]} - 1; i >= 0; i--)); do
        [[ ${mount_points[i]} != "$root"/* || -s ${mount_points[i]} ]] || rm -f -- "${mount_points[i]}"
    done
    find "$root" -maxdepth 1 -type l \( -lname 'usr/*' -o -lname .etc \) -delete
    [ -L "$root/run" ] || rm -rf -- "$root/run/dlstrata"
    find "$root" -mindepth 1 -type d -printf '%P\0' >"$notes.list" && mv -- "$notes.list" "$notes.folders" || return
    for ((i = 0; i < ${#copies[@]}; i += 2)); do
        copy=$root${copies[i + 1]}
        [ "$(realpath -- "$copy")" = "$(realpath -- "$root")${copies[i + 1]}" ] &&
            list_untouched "${copies[i]}" "$copy" >"$notes.list" && mv -- "$notes.list" "$notes.removed-$i" &&
            (cd -- "$copy" && xargs -0 rm -f -- <"$notes.removed-$i")
    done
    find "$root" -mindepth 1 -type d -empty -delete
}

# Slurm signals every process of a job, and a second signal could break off the command's saving. So one is
# passed on only if it missed the witness, and therefore the command too.
on_signal() {
    signal=$1 # A script may save its work and exit 0 at a warning too.
    [ -n "$container" ] || return 0
    sleep 0.5
    if kill -0 "$witness" 2>/dev/null; then kill -s "$1" -- "-$container" 2>/dev/null; else start_witness; fi
}

start_witness() {
    set -m
    sleep 1000d >/dev/null 2>&1 9>&- &
    witness=$!
    disown
    set +m
}

has_room() {
    local status=0
    { head -c 16384 /dev/zero >"$1/.$task.room"; } 2>/dev/null || status=1
    rm -f -- "$1/.$task.room"
    return "$status"
}

finish() {
    local status=$? full="A disk is full, so the output or the files may be incomplete."
    trap '' TERM INT HUP USR1 USR2
    [ -z "$witness" ] || kill -KILL "$witness" 2>/dev/null
    [ -z "$signal" ] || problem=
    has_room "$folder" && has_room "$record/tasks" || problem="$full $problem"
    write_state "ended=$(date +%s.%N)" "status=$status" "signal=$signal" "problem=${problem//$'\n'/ }"
    if [ -n "$is_copied" ]; then remove_copies; else remove_tree "$notes.draft"; fi 2>/dev/null
    exit "$status"
}

run_task() {
    local name status
    started=$(date +%s.%N) signal='' problem='' container='' witness='' is_copied='' is_resumed=''
    notes=$folder/.tasks/$task
    set -o pipefail
    trap finish EXIT
    for name in TERM INT HUP USR1 USR2; do
        # shellcheck disable=SC2064
        trap "on_signal $name" "$name"
    done
    printf 'dlstrata: Task %s runs on %s, and its files are in %s\n' "$task" "$HOSTNAME" "$root"
    start_record
    for name in "${secrets[@]}"; do
        [ -n "${!name:-}" ] || stop "The script holds no secret. Set $name, and submit it again."
    done
    for name in "${rare_secrets[@]}"; do
        orders+=("secret ${!name}")
    done
    orders+=('batch yes')
    keep_to_the_job
    { mkdir -p -- "$folder/.tasks" && copy_project; } || stop "Cannot copy the project to $root. Is its disk full?"
    prepare
    start_witness
    [ -z "$signal" ] || exit $((128 + $(kill -l "$signal")))
    set -m # It gets a process group of its own, to which a signal can be passed.
    start </dev/null &
    container=$!
    set +m
    # A signal ends the first wait early.
    while kill -0 "$container" 2>/dev/null; do wait "$container"; done
    wait "$container"
    status=$?
    container=
    problem=$(refusal)
    # A shell script may have gone on after the step that was refused.
    [[ $status != 0 || -z $problem || $gpus == no ]] || stop "A step of the command did not run: $problem"
    exit "$status"
}
