package main

import (
	"context"
	_ "crypto/sha256" // The digest package uses only hashes that are linked.
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/Masterminds/semver/v3"
	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/chartutil"
	"github.com/fluxcd/pkg/envsubst"
	"github.com/fluxcd/pkg/runtime/cel"
	"github.com/go-logr/logr"
	"github.com/opencontainers/go-digest"
	"github.com/operator-framework/api/pkg/manifests"
	"github.com/operator-framework/api/pkg/validation"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// bundle gives the errors that OLM's default validators find in the bundle in a folder.
func bundle(folder string) (any, error) {
	loaded, err := manifests.GetBundleFromDir(folder)
	if err != nil {
		return nil, err
	}
	found := []string{}
	for _, result := range validation.DefaultBundleValidators.Validate(loaded.ObjectsToValidate()...) {
		for _, fault := range append(result.Errors, result.Warnings...) {
			found = append(found, fault.Error())
		}
	}
	return found, nil
}

// expression says whether a health check in CEL holds for an object.
func expression(given struct {
	Source string
	Object unstructured.Unstructured
}) (any, error) {
	parsed, err := cel.NewExpression(given.Source)
	if err != nil {
		return nil, err
	}
	return parsed.EvaluateBoolean(context.Background(), given.Object.Object)
}

// health gives kstatus's verdict on an object.
func health(object unstructured.Unstructured) (any, error) {
	result, err := status.Compute(&object)
	if err != nil {
		return nil, err
	}
	return result.Status, nil
}

// substitute gives a text with its variables replaced.
func substitute(given struct {
	Text      string
	Variables map[string]string
	Strict    bool
}) (any, error) {
	text, err := envsubst.Eval(given.Text, func(name string) (string, bool) {
		value, isSet := given.Variables[name]
		return value, isSet || !given.Strict
	})
	if !utf8.ValidString(text) {
		// Flux would refuse it when it reads it as YAML.
		return nil, errors.New("the result is not UTF-8")
	}
	return text, err
}

// configMaps is a client that knows ConfigMaps by their names, and can only get them.
type configMaps struct {
	client.Client
	data map[string]map[string]string
}

func (known configMaps) Get(_ context.Context, key client.ObjectKey, into client.Object, _ ...client.GetOption) error {
	data, exists := known.data[key.Name]
	if !exists {
		return apierrors.NewNotFound(corev1.Resource("configmaps"), key.Name)
	}
	into.(*corev1.ConfigMap).Data = data
	return nil
}

// values gives a HelmRelease's merged values, and their digest.
func values(given struct {
	ConfigMaps map[string]map[string]string
	ValuesFrom []meta.ValuesReference
	Values     map[string]any
}) (any, error) {
	merged, err := chartutil.ChartValuesFromReferences(
		context.Background(), logr.Discard(), configMaps{data: given.ConfigMaps}, "default",
		given.Values, given.ValuesFrom...)
	if err != nil {
		return nil, err
	}
	return map[string]any{"values": merged, "digest": chartutil.DigestValues(digest.SHA256, merged)}, nil
}

// versions says how a range and two versions are read, whether the range allows the first, and which is greater.
func versions(given struct{ Range, Version, Other string }) (any, error) {
	answer := map[string]any{}
	allowed, rangeErr := semver.NewConstraint(given.Range)
	answer["isRange"] = rangeErr == nil
	version, err := semver.NewVersion(given.Version)
	if err != nil {
		return answer, nil
	}
	answer["version"] = fmt.Sprint(version)
	if rangeErr == nil {
		answer["isAllowed"] = allowed.Check(version)
	}
	if other, err := semver.NewVersion(given.Other); err == nil {
		answer["order"] = version.Compare(other)
	}
	return answer, nil
}
