# shellcheck shell=bash disable=SC2154,SC2034
# Starts the command under Apptainer. The container's / is a real folder, so all that the command writes is on
# disk at once, wherever it writes it. The image's own folders are mounted into that, read-only.

stop() {
    problem=$*
    printf 'dlstrata: %s\n' "$*" >&2
    exit 3
}

find_apptainer() {
    [ -x "$apptainer" ] || apptainer=$(command -v apptainer || command -v singularity) ||
        stop "$HOSTNAME has no Apptainer. If your cluster has it as a module, load that first."
    # A site's APPTAINER_BIND and the like would bring in folders that a run under Docker does not have.
    apptainer_command=(env -i "PATH=${apptainer%/*}:$PATH" "HOME=$HOME" "LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-}"
        ${APPTAINER_CONFIG_FILE:+"APPTAINER_CONFIG_FILE=$APPTAINER_CONFIG_FILE"})
}

check_image() {
    [ -r "$image" ] || stop "$HOSTNAME cannot read the image $image. Was it moved? It must be on a disk that the nodes share."
    # The header holds an id that is new in each build.
    [ "$(head -c 4096 -- "$image" | sha256sum)" = "$image_header  -" ] ||
        stop "$image has been replaced since this run was planned. Start it again."
}

# Sets `local_disk` to a private folder of this node, where programs can run and the unpacked image fits.
choose_local_disk() {
    local need kind base folder
    need=$(($(stat -L -c %s -- "$image") * 3 / 1024))
    for kind in disk tmpfs; do # Files in memory count against a job's limit, so they come last.
        for base in "${DLSTRATA_LOCAL_DISK:-}" "${SLURM_TMPDIR:-}" "${TMPDIR:-}" /tmp /var/tmp; do
            [[ $base == /* && (-z ${DLSTRATA_LOCAL_DISK:-} || $base == "$DLSTRATA_LOCAL_DISK") ]] || continue
            case ${DLSTRATA_LOCAL_DISK:+named}$(stat -f -c %T -- "$base" 2>/dev/null) in
            nfs* | lustre | gpfs | fhgfs | ceph | panfs | afs | smb* | cifs | fuse* | UNKNOWN* | '') continue ;;
            tmpfs) [ "$kind" = tmpfs ] || continue ;;
            esac
            folder=$base/dlstrata-$UID
            mkdir -m 700 -- "$folder" 2>/dev/null
            [[ -d $folder && -O $folder && ! -L $folder ]] || continue
            { : >>"$folder/runs-code" && chmod +x -- "$folder/runs-code" && "$folder/runs-code"; } 2>/dev/null || continue
            remove_unused_images "$folder"
            if [ -e "$folder/${image_header:0:16}.lock" ] || [ "$(free_kilobytes "$folder")" -gt "$need" ]; then
                local_disk=$folder
                return
            fi
        done
    done
    stop "$HOSTNAME has no local disk with $((need / 1000)) MB free for the image. Set DLSTRATA_LOCAL_DISK to one."
}

free_kilobytes() {
    df -Pk -- "$1" | awk 'NR == 2 { print $4 }'
}

remove_tree() {
    [ ! -e "$1" ] || { chmod -R u+rwX -- "$1" && rm -rf -- "$1"; }
}

remove_unused_images() {
    local lock
    while IFS= read -r -d '' lock; do
        (flock -n 9 && remove_tree "${lock%.lock}" && remove_tree "${lock%.lock}.old") 9>>"$lock"
    done < <(find "$1" -maxdepth 1 -name '*.lock' ! -name "${image_header:0:16}.lock" -mmin +1440 -print0)
}

# Apptainer's own way fails for a root that lacks a capability, as in a container.
extract() {
    local offset
    if [ "$UID" = 0 ]; then
        offset=$("${apptainer_command[@]}" "$apptainer" sif list "$image" | awk -F '|' '/Squashfs/ { print $4 + 0 }')
        "${apptainer_command[@]}" unsquashfs -no-xattrs -no-progress -offset "$offset" -dest "$1/root" "$image"
    else
        "${apptainer_command[@]}" "APPTAINER_TMPDIR=$1" "TMPDIR=$1" "$apptainer" --silent build --sandbox "$1/root" "$image"
    fi
}

# A mounted image would need FUSE, whose helper Slurm's SIGTERM can end just when the command wants to save its work.
unpack_image() {
    local folder=$local_disk/${image_header:0:16} said
    unpacked=$folder/root
    # The shared lock is held to the end, and keeps others from removing the copy.
    exec 9>>"$folder.lock" 8>>"$folder.turn" || stop "The disk of $local_disk is full."
    flock 8
    ! flock -n 9 || remove_tree "$folder.old"
    flock -s 9 && touch -- "$folder.lock"
    # A cleaner of temporary files may have taken some.
    if [ "$(find "$unpacked" 2>/dev/null | wc -l)" != "$(cat -- "$folder/count" 2>/dev/null)" ]; then
        printf 'dlstrata: Unpacking the image in %s, once for this machine.\n' "$local_disk" >&2
        # Other runs may be using that copy, and their mounts outlast a new name.
        [ ! -e "$folder/count" ] || { mkdir -p -- "$folder.old" && mv -T -- "$folder" "$folder.old/$$-$RANDOM"; }
        remove_tree "$folder" && mkdir -- "$folder"
        said=$(extract "$folder" 2>&1) || {
            remove_tree "$folder"
            stop "Cannot unpack the image in $local_disk. If that disk is full, set DLSTRATA_LOCAL_DISK. $(tail -c 600 <<<"$said")"
        }
        find "$unpacked" | wc -l >"$folder/count"
    fi
    exec 8>&-
}

# make_path TOP PATH folder|file. The command may have left a link on the way, which is not followed.
make_path() {
    local place=$1 rest=${2#/}
    while [[ $rest == */* ]]; do
        place+=/${rest%%/*} rest=${rest#*/}
        [ ! -L "$place" ] || return 0
        [ -d "$place" ] || mkdir -p -- "$place" || return
    done
    place+=/$rest
    [[ -L $place || -e $place ]] && return
    if [ "$3" = file ]; then : >>"$place"; else mkdir -p -- "$place"; fi && mount_points+=("$place")
}

# bind SOURCE TARGET ro|rw. Apptainer reads the option as a line of CSV.
bind() {
    local top=$root from='' kind=folder i option quote='"'
    [ -e "$1" ] || stop "$HOSTNAME does not have $1, which is to be mounted at $2."
    for ((i = 0; i < ${#bound[@]}; i += 2)); do
        [[ $2 != "${bound[i + 1]}"/* ]] || top=${bound[i]} from=${bound[i + 1]}
    done
    [ -d "$1" ] || kind='file'
    [[ $top != "$unpacked"/* || -e $top${2#"$from"} ]] ||
        stop "Under Apptainer nothing new can be mounted in $from, which is the image's. Mount $1 elsewhere."
    make_path "$top" "${2#"$from"}" "$kind" || stop "Cannot make $2 in $top. Is its disk full?"
    bound+=("$1" "$2")
    option="type=bind,\"src=${1//$quote/$quote$quote}\",\"dst=${2//$quote/$quote$quote}\""
    [ "$3" = rw ] || option+=,ro
    options+=(--mount "$option")
}

bind_image() {
    local entry path
    for entry in "$unpacked"/* "$unpacked"/{opt,var,mnt,media,srv}/* "$unpacked/.singularity.d/env"; do
        path=${entry#"$unpacked"}
        # A link in the image must not bring in a folder of the host.
        [[ ! -L ${entry%/*} && ! ($path == /etc && -L $entry) ]] || continue
        case $path in
        /environment | /singularity | /dev | /proc | /sys | /home | /root | /run | /tmp | /work | /project) ;;
        /opt | /var | /mnt | /media | /srv | /var/tmp | /var/log | /var/cache | /var/lock | /var/run) ;;
        # Apptainer cannot put its own resolv.conf in a mounted /etc, but can behind a link.
        /etc) bind "$entry" /.etc ro && ln -sT .etc "$root/etc" 2>/dev/null ;;
        *)
            if [ -L "$entry" ]; then
                [[ $path != /*/* ]] && ln -sT -- "$(readlink -- "$entry")" "$root$path" 2>/dev/null
            elif [ -f "$entry" ] || compgen -G "$entry/*" >/dev/null; then
                is_mount_target "$path" || bind "$entry" "$path" ro
            fi
            ;;
        esac
    done
}

is_mount_target() {
    local i
    for ((i = 1; i < ${#mounts[@]}; i += 3)); do
        [ "${mounts[i]}" != "$1" ] || return 0
    done
    return 1
}

prepare() {
    local path i cache program
    find_apptainer
    check_image
    choose_local_disk
    unpack_image
    bound=() mount_points=()
    # A pid namespace ends what the command leaves running, and hides the user's other processes from it.
    options=(--writable --pid --no-init --ipc --cleanenv --no-mount 'home,cwd,tmp,bind-paths,hostfs' --pwd "$workdir")
    [ "$UID" != 0 ] || options+=(--userns)
    [ "$network" != none ] || options+=(--net --network none)
    for path in /dev /proc /sys /tmp /home/user /root /var/tmp /var/log /mnt /media /srv /.singularity.d/libs; do
        make_path "$root" "$path" folder || stop "Cannot write in $root. Is its disk full?"
    done
    bind_image
    bind /etc/hosts /.etc/hosts ro
    cache=$local_disk/compiled/$cache_name
    mkdir -p -- "$cache" || stop "The disk of $local_disk is full."
    is_mount_target /var/cache/dlstrata || bind "$cache" /var/cache/dlstrata rw
    if [ "$gpus" = yes ]; then
        options+=(--nv)
        ! program=$(command -v nvidia-smi) || bind "$program" /run/dlstrata/bin/nvidia-smi ro
    fi
    # The nearest to the top come first, since each would hide those below it.
    while read -r _ i; do
        bind "${mounts[@]:i:3}"
    done < <(for ((i = 0; i < ${#mounts[@]}; i += 3)); do echo "${#mounts[i + 1]} $i"; done | sort -n)
}

# The variables go through a pipe. As options, Apptainer would evaluate them, and `ps` would show them to all.
start() {
    exec "${apptainer_command[@]}" "$apptainer" --silent exec "${options[@]}" "$root" \
        /opt/dlstrata/bin/python3 -I -S -c "$init" 7< <(
            printf '%s\0' "${variables[@]/#/variable }" "${command[@]/#/word }" "${orders[@]}"
        )
}
